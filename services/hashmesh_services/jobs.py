"""The timing that both servers rely on in a job."""

PATIENCE_SECONDS = 10.0  # how long a failing link is retried
LEASE_SECONDS = 15.0  # longer, so that the others keep their leases while one vertex is waited for
POLL_SECONDS = 0.5  # how long a vertex holds a coordinator's call while it has no news
