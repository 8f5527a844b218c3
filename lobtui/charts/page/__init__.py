"""Drawing the screens' tables and charts a second time, as an HTML page."""
