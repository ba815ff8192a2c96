"""Renders point cloud scenes: in the browser with WebGL, and on the server with PyVista."""
