"""autoctx beside its peers, on one model, one data set and one budget of rollouts."""
