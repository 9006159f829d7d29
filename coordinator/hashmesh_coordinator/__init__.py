"""The coordinator: routes writes, runs jobs and merges searches. It stores nothing."""
