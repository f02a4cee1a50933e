"""What the proofs use to run Airflow and to read the quizzes."""
