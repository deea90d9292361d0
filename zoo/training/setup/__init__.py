"""What comes before the first step: the model, its optimizer, its first weights and a preview."""
