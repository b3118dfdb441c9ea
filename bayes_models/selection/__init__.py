"""Variable selection and model averaging in regression."""
