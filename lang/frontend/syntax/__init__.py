"""From text to forms and back."""
