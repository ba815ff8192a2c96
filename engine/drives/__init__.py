"""Drives: one sensor's sweeps in time order, from a directory of scans, an MCAP file, or a ROS 1 or ROS 2 bag."""
