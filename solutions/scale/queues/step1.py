from airflow.sdk import DAG, task

MEMORY_GB = {"coast": 6, "highlands": 90}


@task
def align_photos():
    import survey_geokit  # Only the geo workers have it.

    print(survey_geokit.align("today's flight"))


@task
def stitch(region):
    print(f"Stitching {region}")


@task
def find_roofs():
    print("Running the neural network")  # Takes days without a GPU.


@task
def publish_maps():
    print("Publishing")


with DAG("aerial_survey"):
    aligned, roofs = align_photos(), find_roofs()
    for region in MEMORY_GB:
        aligned >> stitch.override(task_id=f"stitch_{region}")(region) >> roofs
    roofs >> publish_maps()
