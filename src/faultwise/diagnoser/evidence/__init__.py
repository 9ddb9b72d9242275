"""What each row shows, whatever is believed: levels, the signs of a failed sensor, coverage."""
