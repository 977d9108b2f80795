"""Files and folders: readers, writers and stores."""
