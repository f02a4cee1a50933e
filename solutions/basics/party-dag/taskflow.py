from airflow.sdk import chain, dag, task


@task
def chore(name):
    print(f"Done: {name}")


@dag
def surprise_party():
    def job(name):
        return chore.override(task_id=name)(name)

    date, invite, shout = job("pick_date"), job("invite_guests"), job("shout_surprise")
    chain(date, [invite, job("bake_cake"), job("decorate")], shout)
    chain(invite, job("count_replies"), job("order_pizza"), shout)


surprise_party()
