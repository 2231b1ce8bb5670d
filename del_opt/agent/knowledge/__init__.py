"""What a structure tells the agent. Only this folder and the library's oracle read structures."""
