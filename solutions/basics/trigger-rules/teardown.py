from airflow.sdk import TriggerRule, dag, task, teardown


@dag
def party_plan_b():
    @task
    def bake_cake():
        print("Baked")

    @task
    def buy_cake():
        print("Bought")

    @task(trigger_rule=TriggerRule.ALL_DONE_MIN_ONE_SUCCESS)
    def party():
        print("Surprise")

    @teardown
    def tidy_up():
        print("Tidy")

    [bake_cake(), buy_cake()] >> party() >> tidy_up()


party_plan_b()
