"""Two traders in one market, whose goods fall short and glut by turns."""
