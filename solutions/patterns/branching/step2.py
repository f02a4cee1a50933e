from airflow.sdk import DAG, task

with DAG("refund_routing", params={"amount": 40}):

    @task.branch
    def route(params):
        amount = params["amount"]
        if amount <= 100:
            return "pay_now"
        return "ask_manager"

    @task
    def pay_now():
        print("Paid")

    @task
    def ask_manager():
        print("Sent to a manager")

    @task(trigger_rule="none_failed_min_one_success")
    def tell_customer():
        print("Your refund is being handled")

    route() >> [pay_now(), ask_manager()] >> tell_customer()
