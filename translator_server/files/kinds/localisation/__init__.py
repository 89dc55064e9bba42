"""An app's strings by their keys. `app_strings` and `plurals` also serve the bilingual kinds."""
