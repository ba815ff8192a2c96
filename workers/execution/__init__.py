"""The job process, and the helpers that the runners of several job kinds share."""
