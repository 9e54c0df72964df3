"""What sysfs, procfs and /dev say. Nothing here loads a driver."""
