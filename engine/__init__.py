"""The science: scans, datasets, networks, methods and scores. No SQL, Celery or Streamlit."""
