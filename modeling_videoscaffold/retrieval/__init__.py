"""From a memory and a question to ranked evidence."""
