"""The storage layer: Home, the schema, migrations, the artifact store, and repositories that hold all SQL."""
