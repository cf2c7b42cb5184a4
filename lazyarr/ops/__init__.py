"""The primitives, each with its rules in one place. They never promote or broadcast."""
