"""Adds mIoUs, bootstrap samples, model costs, stored predictions, dataset reports and worker capabilities.

Columns are only added: rebuilding a table in SQLite would cascade into the rows that refer to it.
"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_FROM_LABELLED_CLASSES = "FROM class_counts WHERE result_id = results.id AND tp + fn > 0"


def upgrade() -> None:
    op.add_column("boards", sa.Column("version", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("models", sa.Column("parameters", sa.Integer()))
    op.add_column("models", sa.Column("training_seconds", sa.Double()))
    op.add_column("results", sa.Column("miou", sa.Double()))
    op.add_column("results", sa.Column("scans_a_second", sa.Double()))
    op.add_column("results", sa.Column("predictions", sa.Text()))
    op.execute(f"UPDATE results SET miou = (SELECT AVG(100.0 * tp / (tp + fp + fn)) {_FROM_LABELLED_CLASSES})")
    op.drop_index("ix_results_board_id", "results")
    op.create_index("ix_results_board_id", "results", ["board_id", "condition", "model_id", "miou"])
    op.create_table(
        "resamples",
        sa.Column("result_id", sa.Integer(), nullable=False),
        sa.Column("blocks", sa.Integer(), nullable=False),
        sa.Column("deviations", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["result_id"], ["results.id"], name=op.f("fk_resamples_result_id"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("result_id", name=op.f("pk_resamples")),
    )
    op.create_table(
        "dataset_reports",
        sa.Column("dataset", sa.Text(), nullable=False),
        sa.Column("report", sa.JSON(), nullable=False),
        sa.Column("preview", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("dataset", name=op.f("pk_dataset_reports")),
    )
    op.add_column("jobs", sa.Column("worker", sa.Text()))
    op.add_column("jobs", sa.Column("fruitless", sa.Integer(), nullable=False, server_default="0"))
    op.execute("DELETE FROM workers")
    op.add_column("workers", sa.Column("abilities", sa.JSON(), nullable=False, server_default="{}"))
    # The record of a segmented scan is kept for a day only, and its specification has changed.
    op.execute("DELETE FROM jobs WHERE queue = 'scans'")
