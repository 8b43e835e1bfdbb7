"""Starts the service on port 8000: `python -m examples.support_service`."""

import uvicorn

uvicorn.run("examples.support_service.app:app", host="127.0.0.1", port=8000)
