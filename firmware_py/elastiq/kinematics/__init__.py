"""Rigid transforms, joint trees and chains. Knows nothing of servos."""
