"""What the loop works on."""
