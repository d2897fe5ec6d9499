"""The networks. They know tensors, not workspaces."""
