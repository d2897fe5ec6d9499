"""A controller behind openpi's websocket protocol."""
