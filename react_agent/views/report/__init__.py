"""The HTML report. Its templates, script and style are in `views/templates/report/`."""
