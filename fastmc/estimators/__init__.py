"""The public classes. They check the arguments, call the layers below, and label the results."""
