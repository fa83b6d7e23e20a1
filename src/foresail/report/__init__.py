"""Results for people and programs: terminal, HTML, JSON, tables and patches."""
