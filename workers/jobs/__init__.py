"""The job kinds. A kind's package has its spec and `DEFINITION`; its `runner` module runs in the job process."""
