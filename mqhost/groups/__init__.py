"""The group coordinator: who belongs to each group, what each member reads, and how far it got."""
