"""What every gRPC party shares."""
