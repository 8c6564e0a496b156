"""`earmark drill`: tries a live deployment's controls, and sees whether they bite."""
