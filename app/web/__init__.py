"""The Streamlit dashboard. Each page is a package whose `page.py` defines `render_page(home)`."""
