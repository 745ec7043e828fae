"""What a scenario has learned, in the forms in which it leaves a workspace and enters one."""
