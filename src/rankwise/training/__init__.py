"""The engine that steps an algorithm under Lightning. It knows no model."""
