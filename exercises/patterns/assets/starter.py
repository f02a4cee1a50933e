from airflow.sdk import DAG, Asset, task

with DAG("price_import"):

    @task
    def download_prices():
        print("Downloaded the prices")

    @task
    def publish_prices():
        print("Checked and published the prices")

    download_prices() >> publish_prices()

with DAG("stock_import"):

    @task
    def publish_stock():
        print("Published the stock levels")

    publish_stock()

with DAG("price_alerts", schedule="30 6 * * *"):

    @task
    def send_alerts(ds):
        print(f"Price alerts for {ds}")

    send_alerts()

with DAG("shop_catalogue", schedule="30 6 * * *"):

    @task
    def build_catalogue():
        print("Built the catalogue")

    build_catalogue()
