"""Expressions over signals: parsed, evaluated and printed."""
