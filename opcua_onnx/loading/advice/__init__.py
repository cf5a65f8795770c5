"""What `check` tells a user whose inputs do not fit the model, or fit it in a doubtful way."""
