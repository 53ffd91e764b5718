"""The signed bundle that carries Sordino across an air gap."""
