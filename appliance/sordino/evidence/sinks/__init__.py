"""Copies of the evidence in stores that outlive the appliance, and the way back from them."""
