"""The healthy model: what each signal should read, and how closely."""
