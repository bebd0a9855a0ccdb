"""What makes a process a service, and the supervisor that runs the services together."""
