from airflow.sdk import DAG, Asset, task

prices = Asset("supplier_prices")

with DAG("price_import"):

    @task
    def download_prices():
        print("Downloaded the prices")

    @task(outlets=[prices])
    def publish_prices():
        print("Checked and published the prices")

    download_prices() >> publish_prices()

with DAG("stock_import"):

    @task
    def publish_stock():
        print("Published the stock levels")

    publish_stock()

with DAG("price_alerts", schedule=[prices]):

    @task
    def send_alerts(dag_run):
        # A run that an asset starts has no logical date.
        print(f"Price alerts for {dag_run.run_after:%Y-%m-%d %H:%M:%S}")

    send_alerts()

with DAG("shop_catalogue", schedule="30 6 * * *"):

    @task
    def build_catalogue():
        print("Built the catalogue")

    build_catalogue()
