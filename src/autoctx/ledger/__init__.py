"""The only way to spend: claim, dispatch, commit."""
