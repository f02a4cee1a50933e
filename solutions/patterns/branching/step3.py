from airflow.sdk import DAG, task

with DAG("refund_routing", params={"amount": 40}):

    @task.branch
    def route(params):
        amount = params["amount"]
        if amount == 0:
            return None
        if amount <= 100:
            return "pay_now"
        if amount < 1000:
            return "ask_manager"
        return ["ask_manager", "check_fraud"]

    @task
    def pay_now():
        print("Paid")

    @task
    def ask_manager():
        print("Sent to a manager")

    @task
    def check_fraud():
        print("No sign of fraud")

    @task(trigger_rule="none_failed_min_one_success")
    def tell_customer():
        print("Your refund is being handled")

    route() >> [pay_now(), ask_manager(), check_fraud()] >> tell_customer()
