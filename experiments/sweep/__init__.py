"""Every command and public function, on small inputs and on large ones."""
