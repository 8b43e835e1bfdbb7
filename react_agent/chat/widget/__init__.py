"""The notebook widget. Its markup and style are in `views/templates/chat/`."""
