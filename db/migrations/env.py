"""Alembic's entry point. It runs the migrations on the connection that `upgrade_database` passes in."""

from alembic import context

from db.schema import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True)
context.run_migrations()
