"""What the plugin and the commands both know about a pytest run: its tests, and what each did with goldens."""
