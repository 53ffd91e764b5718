"""Which files import which, and so what a change may break. It reads git objects, and runs none of them."""
